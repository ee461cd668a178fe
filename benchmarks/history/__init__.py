"""Which release of TensorFlow has brought each op. docs/targets.md has the commands."""
