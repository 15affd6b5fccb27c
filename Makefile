PYTHON ?= python3
BIN := .venv/bin

# For the recipes: where they work, and a folder with local copies of the corpora, if you have one.
WORK ?= runs
CORPORA ?=
corpus = $(1)$(if $(CORPORA),:$(CORPORA)/$(1))
DAILYDIALOG = $(call corpus,dailydialog)
DREAM = $(call corpus,dream)
MUTUAL = $(call corpus,mutual)
SOURCES = $(DAILYDIALOG) $(DREAM) $(MUTUAL)
VALIDATION = $(addprefix --validation ,$(SOURCES))
FILTER = $(BIN)/donut build --teacher none --critic $(WORK)/critic
TRAIN = $(BIN)/doctor train --validation $(WORK)/validation.jsonl

# For `make results`.
RESPONDER ?= HuggingFaceTB/SmolLM2-360M-Instruct
REFLECT ?= $(error Name a file of Reflect dialogues: make results REFLECT=FILE)
QUALITY = $(BIN)/python -m benchmarks.quality write
EVALUATE = $(BIN)/doctor eval --responder $(RESPONDER) --one-turn --json --out $(WORK)/plugged-in
TABLE = $(EVALUATE) --knowledge none,self-cot,unrelated,doctor --dialogues 100

.PHONY: chat test lint benchmark critic student reasoner results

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

reasoner: critic
	head -266 doctor/shipped/rationales.jsonl > $(WORK)/first-rationales.jsonl
	$(BIN)/donut show $(SOURCES) --rationales $(WORK)/first-rationales.jsonl > $(WORK)/first-turns.jsonl
	$(BIN)/donut show $(SOURCES) --rationales seed --split validation --dialogues 4 > $(WORK)/validation.jsonl
	$(TRAIN) sample $(WORK)/first-turns.jsonl --config configs/shipped-reasoner-1.yaml --out $(WORK)/stage-1
	$(FILTER) doctor/shipped/stepwise-chats.jsonl --keep-leaks --out $(WORK)/chats
	$(FILTER) $(SOURCES) --rationales doctor/shipped/stepwise-rationales.jsonl --out $(WORK)/turns
	$(FILTER) $(SOURCES) --rationales seed --dialogues 90 --out $(WORK)/seed
	$(TRAIN) $(WORK)/chats $(WORK)/turns $(WORK)/seed --start $(WORK)/stage-1 --config configs/shipped-reasoner-2.yaml --out $(WORK)/reasoner
	$(BIN)/doctor eval benchmarks/probes.jsonl --reasoner $(WORK)/reasoner --out $(WORK)/evaluation

results: .venv/.installed-dev
	$(QUALITY) benchmarks/probes-test.jsonl $(WORK)/probes base off doctor
	$(QUALITY) benchmarks/requests.jsonl $(WORK)/requests plain doctor --rubric request
	$(QUALITY) $(REFLECT) $(WORK)/soundness rationale --rubric soundness --dialogues 100
	$(BIN)/donut show $(MUTUAL) --split validation --rationales seed | cut -d'"' -f4 > $(WORK)/tuned-on.txt
	$(BIN)/donut show $(MUTUAL) --split validation | grep -vFf $(WORK)/tuned-on.txt > $(WORK)/mutual.jsonl
	$(EVALUATE) $(DAILYDIALOG) $(DREAM) --split test --dialogues 150 --no-generate > $(WORK)/likelihood.json
	$(EVALUATE) $(WORK)/mutual.jsonl --no-generate > $(WORK)/selection.json
	$(TABLE) $(DAILYDIALOG) --split test > $(WORK)/table-dailydialog.json
	$(TABLE) $(DREAM) --split test > $(WORK)/table-dream.json
	$(TABLE) $(WORK)/mutual.jsonl > $(WORK)/table-mutual.json
	$(TABLE) $(REFLECT) > $(WORK)/table-reflect.json

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --no-compile -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --no-compile -e '.[dev,benchmark,ray]'
	touch $@ .venv/.installed
