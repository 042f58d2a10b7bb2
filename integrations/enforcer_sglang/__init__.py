"""A grammar back end for SGLang: `sglang serve --grammar-backend enforcer`. SGLang finds it by its entry point."""
