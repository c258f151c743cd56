schema: 1
model: chest
data:
  labels: labels.csv
  path: path
  patient: patient_id
  site: [view]
  uncertain: ignore
  blank: negative
  frame: 1
  bits: 12
findings:
  Red: {gate: true, max_score: 0.45}
  Hidden (faint): {column: Hidden, values: [1], gate: true}
candidates:
  - {encoder: ./first, name: First, pooling: mean, resize: full}
gate:
  rare_below: 0.2
  confidence: 0.9
  min_patients: 4
