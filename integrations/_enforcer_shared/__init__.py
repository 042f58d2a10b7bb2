"""What several integrations need and the engine does not. None of it is public."""
