# The hook runs CI's own lint environment, so the two cannot disagree. The README's test command makes .venv.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: .venv/bin/tox -q -e lint
        language: system
        files: \.(py|md|toml)$
        pass_filenames: false
