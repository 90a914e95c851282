example_server = executable('server', 'server.c', dependencies: adverb)
example_client = executable('client', 'client.c', dependencies: adverb)
examples = [example_server, example_client]
foreach name : ['block_server', 'block_client']
  examples += executable(name, name + '.c', dependencies: adverb)
endforeach
examples += executable('threaded_server', 'threaded_server.c', dependencies: [adverb, threads])
if pmix.found()
  examples += executable('ring', 'ring.c', dependencies: [adverb, pmix])
endif
