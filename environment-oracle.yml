# The independent implementations that tools/oracles compares with. `make check-long` creates it in .env-oracle/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - numpy=2.5
  - pytorch-cpu=2.13.0
  - jinja2=3.1.6
  - pip
  - pip:
      - gguf==0.19.0
      - jsonschema==4.26.0
      - lm-eval[api,hf]==0.4.13
      - mlx[cpu]==0.32.4
      - mlx-lm==0.32.2
      - pydantic==2.14.4
      - sentence-transformers==6.3.0
      - sentencepiece==0.2.3
      - tokenizers==0.23.3
      - transformers==5.27.1
