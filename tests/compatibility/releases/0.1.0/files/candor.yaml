model: chest
data: {labels: labels.csv, patient: patient_id, site: view}
findings:
  Red: {gate: true, max_score: 0.25}
  Hidden (faint): {column: Hidden, gate: false}
candidates:
  - {encoder: ./first, name: First, pooling: mean}
  - {encoder: ./seventh, pooling: mean, resize: full}
  - {encoder: ./sixth, pooling: mean}
  - {encoder: ./eighth, pooling: mean}
gate: {min_patients: 4}
