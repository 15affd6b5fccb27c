PYTHON ?= python3
BIN := .venv/bin

# For the recipes: where they work, and a folder with local copies of the corpora, if you have one.
WORK ?= runs
CORPORA ?=
SOURCES = $(foreach name,dailydialog dream mutual,$(name)$(if $(CORPORA),:$(CORPORA)/$(name)))
VALIDATION = $(addprefix --validation ,$(SOURCES))

.PHONY: chat test lint benchmark critic student reasoner

chat: .venv/.installed
	$(BIN)/doctor chat $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

critic: .venv/.installed
	$(BIN)/donut critic $(SOURCES) sample $(VALIDATION) --config configs/shipped-critic.yaml --out $(WORK)/critic

student: .venv/.installed
	$(BIN)/donut atomic train data/triples.jsonl --config configs/shipped-student.yaml --out $(WORK)/student

reasoner: .venv/.installed
	$(BIN)/donut build data/stepwise-chats.jsonl --teacher none --keep-leaks --out $(WORK)/chats
	$(BIN)/donut build $(SOURCES) --rationales seed --limit 1400 --teacher none --out $(WORK)/turns
	$(BIN)/donut show $(SOURCES) --rationales seed --split validation --dialogues 20 > $(WORK)/validation.jsonl
	$(BIN)/doctor train $(WORK)/chats $(WORK)/turns --validation $(WORK)/validation.jsonl --reply-source chats --out $(WORK)/reasoner
	$(BIN)/doctor eval benchmarks/probes.jsonl --reasoner $(WORK)/reasoner --out $(WORK)/evaluation

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --no-compile -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --no-compile -e '.[dev,benchmark,ray]'
	touch $@ .venv/.installed
