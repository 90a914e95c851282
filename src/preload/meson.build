preload_sources = files('forwarded.c', 'memory.c', 'queries.c', 'unsupported.c')
