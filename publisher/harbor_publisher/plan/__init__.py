"""What is to be published. Planning decides everything and writes nothing."""
