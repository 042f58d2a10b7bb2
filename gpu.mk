# One command for a machine with a GPU. It uses PYTHON's own packages, and no network. See docs/devices.md.
PYTHON ?= python3
GPU_PYTHON_VERSION ?= 3.12
GPU_MACHINE ?= x86_64

.PHONY: gpu-wheels test-gpu

test-gpu:
	$(PYTHON) benchmarks/gpu.py $(if $(REPORT),--report $(REPORT)) $(OPTIONS)

# Run it where there is a network, and take build/gpu-wheels along.
gpu-wheels:
	rm -rf build/gpu-wheels
	$(PYTHON) -m pip download --quiet --no-deps --only-binary=:all: --python-version $(GPU_PYTHON_VERSION) \
		$(foreach tag,2014 _2_17 _2_24 _2_27 _2_28,--platform manylinux$(tag)_$(GPU_MACHINE)) \
		--requirement requirements/gpu.txt --dest build/gpu-wheels
