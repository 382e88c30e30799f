"""Each connector reads one kind of source. None starts or contacts what it finds, or keeps a secret."""
