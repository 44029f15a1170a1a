#error "autotune took the parent project's header for its own"
