# make fuzz: see docs/testing.md.
.PHONY: fuzz fuzzers

FUZZ ?= 60
FUZZ_FLAGS := -O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all

fuzz:
	@tests/setup/install build fuzz
	@$(MAKE) -s all workloads
	@$(MAKE) -s fuzzers BUILD=$(BUILD)/fuzz CC=$(CLANG) CFLAGS='$(FUZZ_FLAGS)'
	@BPFSCRIPT_BUILD=$(BUILD) tests/fuzz/run $(FUZZ)

fuzzers: $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*.c))

$(BUILD)/tests/fuzz/%: tests/fuzz/%.c $(filter $(BUILD)/host/core/% %.pb-c.o,$(LIBRARY_OBJECTS))
	@mkdir -p $(@D)
	$(CC) $(HOST_FLAGS) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(HOST_LIBS)
