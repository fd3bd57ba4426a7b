-- Loads the module before any spec, so that specs can require its private parts too.
require "bpfscript"
