# A real browser, a real agent and LangChain, for the checks of the server in `make check-long`.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - numpy=2.5
  - codex=0.106
  - selenium=4.51
  - geckodriver=0.37
  - firefox=157
  # Firefox needs these, and its package does not say so.
  - gtk3
  - alsa-lib
  - dbus
  - xorg-libxtst
  - pip
  - pip:
      - langchain-ollama==1.2.0
      - langchain-openai==1.8.11
