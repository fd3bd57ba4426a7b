# make test-distributions: see docs/testing.md.
.PHONY: test-distributions

DISTRIBUTIONS ?= bookworm trixie sid

test-distributions:
	@tests/setup/install distributions
	@BPFSCRIPT_BUILD=$(BUILD) tests/distributions/run $(DISTRIBUTIONS)
