name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      # Set the repository variable TORCH_CPU_INDEX to PyTorch's index of CPU builds. Without it, the tests
      # that need torch are skipped. With it, a missing torch or a wheel that is not pinned fails the run.
      PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_CPU_INDEX }}
      CUDASNAP_TEST_STRICT: ${{ vars.TORCH_CPU_INDEX && '1' || '' }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          # tox tests the oldest and the newest Python that it can see.
          python-version: |
            3.11
            3.14
      - name: Install the programs that the tests call
        run: sudo apt-get update -qq && sudo apt-get install -y -qq --no-install-recommends fish locales strace
      - name: Run the README's test command
        run: python3 -m venv .venv && .venv/bin/pip install -q tox && .venv/bin/tox
