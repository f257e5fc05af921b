# Each target does its own set-up, in the active QIIME 2 environment or else in .venv.
RUN := recipes/with-qiime

.PHONY: demo test test-2024 test-gpu lint benchmark docs reference-model decontamination-model

demo:
	$(RUN) python recipes/demo.py demo-output

test:
	$(RUN) recipes/get-browser
	$(RUN) python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder

# Every action's example, saved artifacts and parallel runs, on the older distributions' framework and libraries.
test-2024:
	QIIME_ROUTE=2024.5 $(RUN) python -m pytest -q tests/actions/test_parallel.py tests/actions/test_registration.py tests/types

# For a GPU host with no QIIME 2, in the active Python.
test-gpu:
	python -m pip install --quiet . pytest
	python -m pytest -q tests/core
	python -m benchmarks device

lint:
	$(RUN) sh -c 'ruff check . && ruff format --check . && mypy'

benchmark:
	$(RUN) python -m benchmarks $(or $(GROUP),dki keystone_ranking interactions keystone_controls ablations.networks ablations.regression ablations.inference source_controls reference unmixing pooling decontamination ablations.decontamination intervals pairs sources keystone_speed source_speed threads actions scale imports reports)

# Needs the corpus, under KEYSTONE_MST_DATA. Also rewrites the tables of the model card.
reference-model:
	$(RUN) python -m recipes.reference_model

# Needs KEYSTONE_MST_DATA. Takes over an hour. The MALLOC variables stop glibc from releasing each step's memory.
decontamination-model:
	MALLOC_TRIM_THRESHOLD_=2000000000 MALLOC_MMAP_THRESHOLD_=1000000000 OMP_NUM_THREADS=1 $(RUN) python -m recipes.decontamination_model

docs:
	QIIME_ROUTE=2024.5 $(RUN) python recipes/action_reference.py > docs/actions.md
