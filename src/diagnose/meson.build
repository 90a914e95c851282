# The command reads the same words as the device, to refuse a wrong one before a program starts.
diagnose_word_sources = files('words.c')
diagnose_sources = diagnose_word_sources + files('log.c')
