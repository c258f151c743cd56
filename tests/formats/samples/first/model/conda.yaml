channels:
- conda-forge
dependencies:
- python=3.11.7
- pip<=26.3.1
- pip:
  - mlflow==3.18.2
  - candor-registry==0.1.0
  - torch==2.14.1
  - torchvision==0.29.1
  - pillow==13.0.0
  - timm==1.0.32
name: mlflow-env
