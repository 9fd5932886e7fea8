"""Steps that call a model to complete a task before the search."""
