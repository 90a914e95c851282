# Tests leave this host's network alone. Those of the RoCEv2 link make namespaces of their own.
# The suite "udp" runs the tests of one host again over that link: see `make test-udp`.
# The suite "long" has the slow tests: see `make test-long`.
add_test_setup('shm', env: ['ADVERB_LINK=shm'], exclude_suites: ['long', 'udp'], is_default: true)
on_udp = find_program('hosts/on_udp.sh')
with_loss = ['--lose', '5']

subdir('support')
subdir('util')
subdir('roce')
subdir('device')
subdir('preload')
subdir('stock')
subdir('pyverbs')
subdir('middleware')
subdir('cm')
subdir('msg')
subdir('fabric')
subdir('cli')
subdir('cxx')
subdir('python')
subdir('diagnose')
subdir('ipoib')
subdir('hosts')
subdir('fuzz')
