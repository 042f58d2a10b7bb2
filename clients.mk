# Today's clients against `enforcer serve`. They have an environment of their own outside the checkout, with no torch.
CLIENTS_ENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/byte-enforcer-tests/clients

.PHONY: test-clients

test-hosts: test-clients

# Without tests/conftest.py, which needs the engine.
test-clients: $(CLIENTS_ENV)/installed $(VENV)/dev.installed
	ENFORCER_COMMAND=$(abspath $(BIN))/enforcer $(CLIENTS_ENV)/bin/python -m pytest --noconftest tests/hosts/test_clients.py

$(CLIENTS_ENV)/installed: requirements/clients.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	touch $@
