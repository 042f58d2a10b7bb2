"""Stands in for SGLang's CPU kernels, which have no wheel. It runs on torch instead, but imports their names."""


def __getattr__(name):
    if not name.endswith("_cpu"):
        raise AttributeError(name)

    def missing(*arguments, **options):
        raise NotImplementedError(f"{name} is one of SGLang's own CPU kernels, which the tests lack")

    return missing
