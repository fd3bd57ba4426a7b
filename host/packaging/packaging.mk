# Installing and packaging. See docs/installing.md.
.PHONY: install uninstall deb dist

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
# Under its own prefix, LuaJIT may look for modules elsewhere than in lib/lua.
luajit_variable = $(shell $(PKG_CONFIG) --variable=$(1) luajit)
LUA_CMOD ?= $(or $(if $(filter /usr,$(PREFIX)),$(call luajit_variable,INSTALL_CMOD)),$(LIBDIR)/lua/5.1)
# Debian's zsh reads site-functions only under /usr/local.
ZSH_FUNCTIONS ?= $(PREFIX)/share/zsh/$(if $(filter /usr,$(PREFIX)),$(DEBIAN_ZSH),site-functions)
DEBIAN_ZSH = $(if $(wildcard /etc/debian_version),vendor-completions,site-functions)
UNITDIR ?= $(PREFIX)/lib/systemd/system

PACKAGING := BUILD VERSION CC PKG_CONFIG LIBRARIES PLAIN_LIBRARIES
PLACES := DESTDIR PREFIX BINDIR LIBDIR LUA_CMOD ZSH_FUNCTIONS UNITDIR

install: all
	@$(call environment,$(PACKAGING) $(PLACES)) host/packaging/install.sh install

uninstall:
	@$(call environment,$(PACKAGING) $(PLACES)) host/packaging/install.sh uninstall

deb: all
	@MAKEFLAGS= $(call environment,$(PACKAGING) MAKE HOST_LIBS) host/packaging/deb.sh $(CLI_OBJECTS) $(LIBRARY_OBJECTS)

dist: $(BUILD)/dist/bpfscript

$(BUILD)/dist/bpfscript: $(CLI_OBJECTS) $(LIBRARY_OBJECTS) $(wildcard host/packaging/dist* host/packaging/loaded.sh)
	@$(call environment,$(PACKAGING) CLI_LIBRARIES) host/packaging/dist.sh $@ $(filter %.o,$^)
