PYTHON ?= python3
PREFIX ?= /usr/local
KERNEL_SOURCES := $(shell find hintfast -name '*.pyx' -o -name '*.px[di]' -o -name '*.[ch]')
BIN := $(CURDIR)/.venv/bin

.PHONY: demo test test-checked lint docs bench library install

demo: .venv/installed .venv/demo.group
	"$(BIN)/python" examples/demo.py

# make test [ARGS="-k committee"]. ARGS="-m toolchain" runs the tests that .ci/run installs for.
test: .venv/installed .venv/test.group
	"$(BIN)/python" -m pytest -q $(ARGS)

# The kernels' tests on a build with AddressSanitizer and UBSan. Python has neither, so the runtime
# is preloaded, with the C++ one that it needs for SciPy. A cap on memory would stop the sanitizer.
CHECKED_TESTS := tests/kernels tests/training tests/models tests/hints \
	tests/data/test_network_tables.py tests/estimators/test_configs.py
test-checked: .venv/installed .venv/test.group
	HINTFAST_CHECKED=1 "$(BIN)/python" setup.py --quiet build --build-base build/checked --build-lib build/checked/lib
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc PYTHONSAFEPATH=1 \
	PYTHONPATH="$(CURDIR)/build/checked/lib:$(CURDIR)" PYTEST_ADDOPTS="-o pythonpath= --capture=sys" \
	"$(BIN)/python" -m pytest -q $(CHECKED_TESTS) -k "not under_memory_limit" $(ARGS)

lint: export PATH := $(BIN):$(PATH)
lint: .venv/installed .venv/lint.group .venv/test.group
	ruff check
	ruff format --check
	cython-lint $$(find bench examples hintfast tests -name '*.pyx' -o -name '*.px[di]')
	mypy

docs: .venv/installed .venv/docs.group
	"$(BIN)/sphinx-build" --quiet --fail-on-warning docs build/docs

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py $(KERNEL_SOURCES) | .venv/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet --editable '.[sklearn,plot,progress]'
	touch $@

.venv/%.group: pyproject.toml | .venv/installed
	"$(BIN)/python" -m pip install --quiet --group $*
	touch $@

# make bench [DATA=directory of CSV datasets] [ARGS="-k tiny --seed=1 --shapes=50 --report=build/bench"]
bench: .venv-bench/installed
	.venv-bench/bin/python -m pytest -c bench/pytest.toml bench $(if $(DATA),--data="$(DATA)") $(ARGS)

# The baselines are large and Numba limits the NumPy version, so they have a separate environment.
.venv-bench/installed: pyproject.toml setup.py $(KERNEL_SOURCES)
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable '.[bench]'
	touch $@

# make install [PREFIX=directory] [DESTDIR=directory]: the C library, which then needs no Python.
install: build/library/hintfast/lib/libhintfast.so
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/lib" $<
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" hintfast/include/hintfast.h
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/pkgconfig" hintfast/lib/pkgconfig/*
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/cmake/hintfast" hintfast/lib/cmake/hintfast/*

library: build/library/hintfast/lib/libhintfast.so

build/library/hintfast/lib/libhintfast.so: .venv-build/installed setup.py $(KERNEL_SOURCES)
	.venv-build/bin/python setup.py --quiet build_library --build-lib build/library --build-temp build/library/temp

.venv-build/installed: pyproject.toml
	$(PYTHON) -m venv .venv-build
	.venv-build/bin/python -m pip install --quiet --group build
	touch $@
