# What each stage of .ci/run needs before it starts. make builds each of these once, and runs the
# stages side by side. WORK is a folder that lasts for the run, and START is how a stage is run.
include Makefile

TOOL := $(WORK)/tools/bin/python -m
# The version of python3, which the Makefile's environments use.
OWN := $(shell python3 -c 'import sysconfig; print(sysconfig.get_config_var("LDVERSION"))')
ENGINES := .venv-engines/has-engines .venv-engines/installed

stage-%:
	@$(START) $*

stage-lint: .venv/has-lint .venv/built
stage-tests: .venv/has-test .venv/built
stage-sanitizers: .venv-sanitize/has-test .venv-sanitize/installed
stage-fuzzers: .venv-fuzz/has-fuzz .venv-fuzz/installed
stage-old-tokenizers stage-lowest: $(WORK)/wheel-3.11
stage-llama-cpp: $(WORK)/wheel-3.11 $(WORK)/llama
stage-wheel-3.14t: $(WORK)/wheel-3.14t
stage-wheel-3.15: $(WORK)/wheel-3.15
stage-engines stage-vllm-servers: $(ENGINES)
stage-older-vllm: $(ENGINES) .venv-engines/has-older-vllm
stage-streamers: $(ENGINES) .venv-engines/has-transformers
stage-sglang: .venv-sglang/has-sglang .venv-sglang/installed
stage-mlx: .venv-mlx/has-mlx .venv-mlx/installed
stage-bench: .venv-bench/has-peers .venv-bench/installed
stage-bench: .venv-bench-threads/has-timing .venv-bench-threads/installed

# Two runs of pip must not write to one environment at the same time.
.venv/built: | .venv/has-test
.venv/has-lint: | .venv/built
.venv-sanitize/installed: | .venv-sanitize/has-test
.venv-fuzz/installed: | .venv-fuzz/has-fuzz
.venv-engines/installed: | .venv-engines/has-engines
.venv-engines/has-older-vllm .venv-engines/has-transformers: | .venv-engines/installed
.venv-sglang/installed: | .venv-sglang/has-sglang
.venv-mlx/installed: | .venv-mlx/has-mlx
.venv-bench/installed: | .venv-bench/has-peers
.venv-bench-threads/installed: | .venv-bench-threads/has-timing

# The environments share one wheel for each Python. Those with sanitizers compile their own.
PACKAGE = $(WORK)/wheel-$(OWN)/*.whl
$(patsubst %,.venv-%/installed,engines sglang mlx bench): | $(WORK)/wheel-$(OWN)
.venv-sanitize/installed: PACKAGE = $(WORK)/source-sanitize
.venv-sanitize/installed: | $(WORK)/source-sanitize
.venv-fuzz/installed: PACKAGE = $(WORK)/source-fuzz
.venv-fuzz/installed: | $(WORK)/source-fuzz
.venv-fuzz/has-fuzz: | $(WORK)/clang
.venv-bench-threads/installed: PACKAGE = $(WORK)/wheel-3.14t/*.whl
.venv-bench-threads/installed: | $(WORK)/wheel-3.14t
.venv-bench-threads/created: | build/python-3.14t
FREE_THREADED = build/python-3.14t/bin/python

$(WORK)/tools:
	python3 -m venv $@
	$(TOOL) pip install -q "pip>=25.1"
	$(TOOL) pip install -q --group release

$(WORK)/sdist: | $(WORK)/tools
	mkdir $(WORK)/checkout
	git ls-files -z --cached --others --exclude-standard | \
		tar -c --null --ignore-failed-read -T - | tar -x -C $(WORK)/checkout
	$(TOOL) build -q --sdist --outdir $@ $(WORK)/checkout
	$(TOOL) twine check --strict $@/*

# Each build unpacks the sdist for itself, because two cannot share a build/ folder.
$(WORK)/source-%: | $(WORK)/sdist
	mkdir $@
	tar -xzf $(WORK)/sdist/*.tar.gz -C $@ --strip-components 1

$(WORK)/wheel-%: | $(WORK)/source-% build/python-%
	$(TOOL) pip --python build/python-$*/bin/python wheel -q --no-deps -w $@ $(WORK)/source-$*
	$(TOOL) twine check --strict $@/*.whl
	$(TOOL) auditwheel show $@/*.whl

CONDA = flock $(WORK)/conda.lock micromamba create -q -y -c conda-forge -p $(abspath $@)

# The machine's own Python of this version, or else conda-forge's.
build/python-%:
	python$* -m venv $@ 2>/dev/null || { rm -rf $@; \
		$(CONDA) $(if $(filter %t,$*),python-freethreading=$(*:t=),python=$*); }

$(WORK)/llama:
	$(CONDA) 'llama.cpp=*=cpu*'

$(WORK)/clang:
	command -v clang || { apt-get update -qq && apt-get install -y -qq clang libclang-rt-dev; } >/dev/null
	touch $@
