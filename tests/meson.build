# Tests leave this host's network alone. Those of the RoCEv2 link make namespaces of their own.
add_test_setup('shm', env: ['ADVERB_LINK=shm'], is_default: true)

subdir('support')
subdir('util')
subdir('device')
subdir('preload')
subdir('stock')
subdir('pyverbs')
subdir('middleware')
subdir('cm')
subdir('msg')
subdir('cli')
