example_server = executable('server', 'server.c', dependencies: adverb)
example_client = executable('client', 'client.c', dependencies: adverb)
