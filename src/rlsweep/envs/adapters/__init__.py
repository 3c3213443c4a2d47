"""What steps an env for training and evaluation."""
