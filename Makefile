# Each target makes the virtual environment that it needs.
PYTHON ?= python3
# Passed on to pytest, the benchmark or the fuzzers.
ARGS ?=
FUZZ_SECONDS ?= 30
FREE_THREADED ?= python3.14t
OLDER_VLLM := 0.34 0.35
# What the environments other than .venv install: this folder, or a wheel that is built already.
PACKAGE ?= .

SOURCES := setup.py pyproject.toml $(shell find detok -name '*.py' -o -name '*.pyx' \
	-o -name '*.pxd' -o -name '*.pyi' -o -name '*.h')
COMPILED := setup.py pyproject.toml $(filter %.pyx %.pxd %.h,$(SOURCES)) \
	$(filter $(SOURCES),$(patsubst %.pxd,%.py,$(filter %.pxd,$(SOURCES))))
SANITIZED := PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:$(ASAN_OPTIONS)

.PHONY: demo build check test test-engines test-sanitize fuzz lint bench bench-engines clean
.PHONY: bench-free-threaded bench-docs bench-parsers test-older-vllm test-newest-vllm
.PHONY: test-streamers test-sglang test-mlx bench-sglang bench-mlx
.SECONDARY:

demo: build
	.venv/bin/detok demo

build: .venv/built

check: lint test

test: .venv/has-test .venv/built
	.venv/bin/python -m pytest $(ARGS)

test-engines: .venv-engines/has-engines .venv-engines/installed
	.venv-engines/bin/python -Im pytest tests/engines/vllm tests/engines/torch $(ARGS)

# Each release lies in a folder ahead of the environment's own, whose pytest plugins may not fit it.
test-streamers: .venv-engines/has-engines .venv-engines/installed .venv-engines/has-transformers
	for release in oldest newest; do \
		PYTHONPATH=.venv-engines/transformers-$$release PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		.venv-engines/bin/python -Pm pytest tests/engines/transformers $(ARGS) || exit; \
	done

# The trials and a short comparison with stock. Each release lies in a folder of its own.
test-older-vllm: .venv-engines/has-older-vllm .venv-engines/installed
	for release in $(OLDER_VLLM); do \
		PYTHONPATH=$(CURDIR)/.venv-engines/vllm-$$release .venv-engines/bin/python -Pm pytest \
		$(patsubst %,tests/engines/vllm/test_vllm_%.py,plugin differences events parser grammars) $(ARGS) || exit; \
	done

# Whichever release is the newest today, with the libraries that it asks for.
test-newest-vllm: .venv-newest-vllm/created
	.venv-newest-vllm/bin/python -m pip install -q --upgrade --no-deps vllm
	.venv-newest-vllm/bin/python -I tests/engines/vllm/vllm_requirements.py > .venv-newest-vllm/needs.txt
	.venv-newest-vllm/bin/python -m pip install -q --upgrade -r .venv-newest-vllm/needs.txt \
		httpx fastokens --group test-core
	$(MAKE) .venv-newest-vllm/installed
	.venv-newest-vllm/bin/python -Im pytest tests/engines/vllm $(ARGS)

test-sglang: .venv-sglang/has-sglang .venv-sglang/installed
	.venv-sglang/bin/python -Im pytest tests/engines/sglang $(ARGS)

test-mlx: .venv-mlx/has-mlx .venv-mlx/installed
	.venv-mlx/bin/python -Im pytest tests/engines/mlx $(ARGS)

# The loaders, the command and other people's libraries are Python, and five times slower here.
.venv-sanitize/installed: export DETOK_BUILD = sanitize
test-sanitize: .venv-sanitize/has-test .venv-sanitize/installed
	$(SANITIZED) \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
	.venv-sanitize/bin/python -Pm pytest --capture=sys -m "not memory_cap" \
		--ignore tests/sources --ignore tests/cli --ignore tests/formats/test_format_makers.py \
		--ignore tests/formats/templates \
		--without transformers,openai,anthropic,pydantic_ai $(ARGS)

.venv-fuzz/installed: export DETOK_BUILD = fuzz
.venv-fuzz/%: export CC = clang
fuzz: .venv-fuzz/has-fuzz .venv-fuzz/installed
	mkdir -p build
	runtime=$$(.venv-fuzz/bin/python -c 'import atheris; print(atheris.path())'); \
	for harness in tests/fuzz/fuzz_*.py; do \
		$(SANITIZED) LD_PRELOAD=$$runtime/asan_with_fuzzer.so .venv-fuzz/bin/python $$harness \
			-max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_funcs=0 -print_final_stats=1 \
			-artifact_prefix=build/ $(ARGS) || exit; \
	done

lint: export PATH := $(CURDIR)/.venv/bin:$(PATH)
lint: .venv/has-lint .venv/built
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/cython-lint $$(find detok bench -name '*.pyx' -o -name '*.pxd')
	# A list comprehension in Cython 3.3 can free an item twice: see detok/_core.pyx.
	grep -rl '__Pyx_ListComp_AppendAndDecref(' build/cython; test $$? = 1
	.venv/bin/mypy
	.venv/bin/stubtest --mypy-config-file pyproject.toml --allowlist tests/stubtest-allowlist.txt \
		$(subst /,.,$(basename $(filter %.pyi,$(SOURCES))))

bench: .venv-bench/has-peers .venv-bench/installed
	.venv-bench/bin/python bench/run.py $(ARGS)

.venv-bench-threads/created: override PYTHON = $(FREE_THREADED)
bench-free-threaded: .venv-bench-threads/has-timing .venv-bench-threads/installed
	PYTHON_GIL=0 .venv-bench-threads/bin/python bench/run.py --only threads \
		--output build/bench/free-threaded $(ARGS)

bench-docs: override ARGS += --publish
bench-docs: bench bench-free-threaded

bench-engines: .venv-engines/has-engines .venv-engines/installed
	.venv-engines/bin/python bench/engines $(ARGS)

bench-parsers: .venv-engines/has-engines .venv-engines/installed .venv-sglang/has-sglang
	.venv-engines/bin/python bench/parsers --sglang .venv-sglang/bin/python $(ARGS)

bench-sglang: .venv-sglang/has-sglang .venv-sglang/installed
	.venv-sglang/bin/python bench/engines/in_sglang.py $(ARGS)

bench-mlx: .venv-mlx/has-mlx .venv-mlx/installed
	.venv-mlx/bin/python bench/engines/in_mlx.py $(ARGS)

clean:
	rm -rf .venv* build dist *.egg-info
	find detok -name '*.so' -delete

%/created:
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install -q "pip>=25.1"
	touch $@

# .venv runs the checkout itself. The other environments get a built copy.
.venv/built: $(COMPILED) .venv/created
	@echo 'Compiling detok. This can take a minute, and is done again only when its sources change.'
	.venv/bin/python -m pip install -q -e .
	touch $@

%/installed: $(SOURCES) %/created
	$*/bin/python -m pip uninstall -qq -y detok
	$*/bin/python -m pip install -q $(PACKAGE)
	touch $@

%/has-test: pyproject.toml %/created
	$*/bin/python -m pip install -q --group test
	touch $@

%/has-lint: pyproject.toml %/created
	$*/bin/python -m pip install -q --group lint
	touch $@

%/has-fuzz: pyproject.toml %/created
	$*/bin/python -m pip install -q --group fuzz
	touch $@

%/has-peers: bench/requirements.txt %/created
	$*/bin/python -m pip install -q -r $<
	touch $@

%/has-timing: %/created
	$*/bin/python -m pip install -q numpy setuptools tqdm
	touch $@

%/has-transformers: %/created
	$*/bin/python -m pip install -q -U --target $*/transformers-oldest 'transformers==4.57.*'
	$*/bin/python -m pip install -q -U --target $*/transformers-newest transformers
	touch $@

# vLLM's own requirements would bring the GPU packages, which a replayed model does not use.
%/has-engines: tests/engines/vllm/requirements.txt %/created
	$*/bin/python -m pip install -q torch==2.13.0 -r $< --group test-core
	$*/bin/python -m pip install -q --no-deps vllm==0.36.0
	touch $@

%/has-older-vllm: %/has-engines
	for release in $(OLDER_VLLM); do \
		$*/bin/python -m pip install -q --no-deps --upgrade --target $*/vllm-$$release \
		"vllm==$$release.0" || exit; \
	done
	touch $@

%/has-sglang: tests/engines/sglang/requirements.txt %/created
	$*/bin/python -m pip install -q torch==2.13.0 -r $< --group test-core
	$*/bin/python -m pip install -q --no-deps sglang==1.0.1
	touch $@

%/has-mlx: tests/engines/mlx/requirements.txt %/created
	$*/bin/python -m pip install -q -r $< --group test-core
	touch $@
