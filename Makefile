VERSION := 0.1.0

BUILD ?= build
PKG_CONFIG ?= pkg-config
CLANG ?= clang
# Debian keeps bpftool in /usr/sbin, which is not on an ordinary user's PATH.
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
# The Lua libraries are the same for every version of Lua, and some distributions have them only for the newest.
LUA_SHARE ?= $(foreach version,5.1 5.4 5.5 5.3,/usr/share/lua/$(version) /usr/local/share/lua/$(version))
ARCH ?= $(if $(filter aarch64,$(shell uname -m)),arm64,x86)
CFLAGS ?= -O2 -g

# Goals that only build get a job for each CPU, unless -j says otherwise. The rest run in turn, as `make clean all`
# must. Before 4.4, make shows an outer make's -j only in the environment.
BUILDING_GOALS := all examples workloads install deb dist lint-inputs fuzzers $(BUILD)/%
ifeq ($(filter-out $(BUILDING_GOALS),$(MAKECMDGOALS))$(filter -j%,$(MAKEFLAGS) $(shell printenv MAKEFLAGS)),)
MAKEFLAGS += -j$(shell nproc)
endif

# Libraries that pkg-config knows, and those that it does not.
LIBRARIES := libbpf libelf zlib libdw libprotobuf-c inih
CLI_LIBRARIES := luajit libedit
PLAIN_LIBRARIES := -lunistring -liberty -Wl,--exclude-libs,libiberty.a -ldl
# Lua libraries that are embedded beside our own source.
BUNDLED := argparse dkjson inspect
bundled_file = $(firstword $(wildcard $(LUA_SHARE:%=%/$(1).lua)))
BUNDLED_FILES := $(foreach name,$(BUNDLED),$(call bundled_file,$(name)))
MISSING_BUNDLED := $(strip $(foreach name,$(BUNDLED),$(if $(call bundled_file,$(name)),,$(name))))

GENERATED := $(BUILD)/generated
CHECKED := $(GENERATED)/requirements.checked
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
HOST_FLAGS = -std=gnu11 -D_GNU_SOURCE -DBPFSCRIPT_VERSION='"$(VERSION)"' -Ihost -Ibpf -isystem $(GENERATED) \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags luajit $(LIBRARIES))) $(WARNINGS)
HOST_LIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) $(PLAIN_LIBRARIES) -lm -pthread
CLI_LIBS = $(shell $(PKG_CONFIG) --libs $(CLI_LIBRARIES))
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g -Wall -D__TARGET_ARCH_$(ARCH) -Ibpf \
	-fdebug-prefix-map=$(call quoted,$(CURDIR))=. -idirafter /usr/include/$(shell uname -m)-linux-gnu

# Scripts take variables from the environment, which keeps any character in a path as it is.
quoted = '$(subst ','\'',$(1))'
environment = $(foreach name,$(1),$(name)=$(call quoted,$($(name))))

find = $(sort $(shell find $(1) -name '$(2)'))
LIBRARY_SOURCES := $(call find,host/core host/bind,*.c)
CLI_SOURCES := $(wildcard host/cli/*.c)
LIBRARY_OBJECTS := $(LIBRARY_SOURCES:%.c=$(BUILD)/%.o) $(GENERATED)/embedded.o $(GENERATED)/recording.pb-c.o
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/%.o)
GENERATED_HEADERS := $(patsubst bpf/%.bpf.c,$(GENERATED)/%.skel.h,$(wildcard bpf/*.bpf.c)) \
	$(GENERATED)/recording.pb-c.h $(GENERATED)/syscall_list.h
LUA_FILES := $(patsubst %.lua,$(GENERATED)/%.lua,$(call find,lua/bpfscript,*.*))
EMBEDDED := $(wildcard host/bind/*.c) $(LUA_FILES) $(wildcard scripts/*.lua docs/api/*.md) $(BUNDLED_FILES)

BPF_WORKLOADS := $(wildcard tests/workloads/*.bpf.c)
C_WORKLOADS := $(filter-out $(BPF_WORKLOADS),$(wildcard tests/workloads/*.c))
WORKLOADS := $(BPF_WORKLOADS:tests/workloads/%.c=$(BUILD)/tests/%.o) \
	$(C_WORKLOADS:tests/workloads/%.c=$(BUILD)/tests/%)

.PHONY: all examples workloads clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/bpfscript $(BUILD)/bpfscript.so $(BUILD)/libbpfscript.a

$(CHECKED): host/packaging/requirements.sh $(if $(MISSING_BUNDLED),FORCE)
	@$(call environment,CC CPPFLAGS LDFLAGS CLANG BPFTOOL PKG_CONFIG) \
		$(call environment,LIBRARIES CLI_LIBRARIES BUNDLED_FILES MISSING_BUNDLED) $<
	@mkdir -p $(@D) && touch $@

# -E lets a script load Lua modules that are written in C.
$(BUILD)/bpfscript: $(CLI_OBJECTS) $(LIBRARY_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,-E -Wl,--as-needed -o $@ $^ $(CLI_LIBS) $(HOST_LIBS)

# Not linked to libluajit: the program that loads the module brings its own.
$(BUILD)/bpfscript.so: $(LIBRARY_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,--as-needed -Wl,-z,nodelete -o $@ $^ $(HOST_LIBS)

# One object with only the global names of bpfscript.h, so that ours cannot clash with those of the program that links it.
$(BUILD)/libbpfscript.a: $(LIBRARY_OBJECTS)
	$(CC) -r -nostdlib -o $(GENERATED)/library.o $^
	$$($(CC) -print-prog-name=objcopy) --localize-hidden $(GENERATED)/library.o
	rm -f $@ && $(AR) rcs $@ $(GENERATED)/library.o

COMPILE = $(CC) $(HOST_FLAGS) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -MD -MP -c -o $@ $<

$(BUILD)/host/%.o: host/%.c | $(CHECKED) $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(COMPILE)

$(GENERATED)/%.o: $(GENERATED)/%.c
	$(COMPILE)

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: host/core/formats/%.proto | $(CHECKED)
	@mkdir -p $(@D)
	protoc --proto_path=$(<D) --c_out=$(@D) $<

# The names of the system calls that the target's headers have. The two that are left out are counts.
$(GENERATED)/syscall_list.h: | $(CHECKED)
	@echo '#include <asm/unistd.h>' | $(CC) $(CPPFLAGS) -E -dM -x c - | \
		sed -nE '/__NR_(syscalls|arch_specific_syscall) /d; s/^#define __NR_([a-z0-9_]+) .*/SYSCALL(\1)/p' | \
		LC_ALL=C sort > $@ && test -s $@

# Much of start-up is reading Lua source, so comment lines and indentation are left out, except in long strings.
# Lines keep their numbers.
$(GENERATED)/lua/%.lua: lua/%.lua | $(CHECKED)
	@mkdir -p $(@D)
	@LC_ALL=C sed -E '/\[\[$$/,/]]/!s/^ *(--.*)?//' $< > $@

# The list is a prerequisite so that a removed file leaves the build too. It does not depend on how BUILD is spelled.
EMBEDDED_NAMES := $(EMBEDDED:$(GENERATED)/%=%)
$(GENERATED)/embedded.list: FORCE | $(CHECKED)
	@mkdir -p $(@D)
	@echo $(EMBEDDED_NAMES) | cmp -s - $@ || echo $(EMBEDDED_NAMES) > $@

$(GENERATED)/embedded.c: host/embed.sh $(GENERATED)/embedded.list $(filter-out %.c,$(EMBEDDED))
	@host/embed.sh $(EMBEDDED) > $@

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c | $(CHECKED)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -c -o $@ $<

# Linking drops the DWARF and keeps the BTF. clang-tidy sees a leak in every skeleton, where there is none.
$(GENERATED)/%.skel.h: $(BUILD)/bpf/%.bpf.o host/core/system/skeleton.h
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(<:.o=.linked.o) $<
	{ echo '#include "core/system/skeleton.h"' && echo '/* NOLINTBEGIN */' && \
		$(BPFTOOL) gen skeleton $(<:.o=.linked.o) name $*_bpf && echo '/* NOLINTEND */'; } > $@

examples: $(patsubst %.c,$(BUILD)/%.o,$(wildcard examples/*.bpf.c))

$(BUILD)/examples/%.bpf.o: examples/%.bpf.c | $(CHECKED)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c -o $@ $<

workloads: examples $(WORKLOADS)

$(BUILD)/tests/%.bpf.o: tests/workloads/%.bpf.c | $(CHECKED)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -c -o $@ $<

# A workload names its own flags in a line "// build: FLAGS".
$(BUILD)/tests/%: tests/workloads/%.c | $(CHECKED)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -O2 -g -pthread -MMD -MP -o $@ $< \
		$(shell sed -n 's|^// build: ||p' $<)

clean:
	rm -rf $(BUILD)

-include $(LIBRARY_OBJECTS:.o=.d) $(CLI_OBJECTS:.o=.d) $(wildcard $(BUILD)/bpf/*.d $(BUILD)/tests/*.d)
include host/packaging/packaging.mk
-include tests/tests.mk tests/fuzz/fuzz.mk tests/distributions/distributions.mk
