"""Training of hold and stroke models, and loading of models for export."""
