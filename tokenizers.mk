# tokenizers 1.0, which transformers does not admit, and fastokens. Each is a folder on the path, outside the checkout.
LIBRARIES ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/byte-enforcer-tests/libraries

.PHONY: test-tokenizers

test-hosts: test-tokenizers

test-tokenizers: $(LIBRARIES)/tokenizers-1.0.1/installed $(LIBRARIES)/fastokens-0.3.5/installed
	cd tests && $(abspath $(BIN))/python -c 'import real_tokenizers as each; each.qwen(), each.tekken(), each.mistral()'
	PYTHONPATH=$(LIBRARIES)/tokenizers-1.0.1 $(BIN)/python -m pytest tests/hosts/test_tokenizers_1.py
	PYTHONPATH=$(LIBRARIES)/fastokens-0.3.5 $(BIN)/python -m pytest tests/hosts/test_fastokens.py

$(LIBRARIES)/%/installed: $(VENV)/dev.installed
	$(INSTALL) --no-deps --upgrade --target $(@D) $(subst -,==,$*)
	touch $@
