"""Plants bugs in a PyTorch trainer's fast path, and counts what the check lets through."""
