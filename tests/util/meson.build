foreach topic : ['biased_lock', 'bytes', 'words', 'timer']
  test(
    topic,
    executable('test_' + topic, 'test_@0@.c'.format(topic), dependencies: test_support),
    suite: ['util', 'sanitize'],
    timeout: 120,
  )
endforeach
