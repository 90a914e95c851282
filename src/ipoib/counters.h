/* What an interface counts for `adverb status`. docs/ipoib.md says what each counter means. */
#pragma once

// clang-format off
#define EVERY_COUNTER(X) \
	X(sent_datagrams) X(sent_datagram_bytes) X(sent_copied) X(sent_copied_bytes) \
	X(sent_in_place) X(sent_in_place_bytes) X(received_datagrams) X(received_datagram_bytes) \
	X(received_connected) X(received_connected_bytes) X(send_errors) X(receive_errors) \
	X(malformed) X(repost_failures) X(pauses) X(resumes) X(dropped_no_room) \
	X(dropped_no_neighbour) X(too_big) X(fragmented) X(solicitations) X(evictions) X(groups) \
	X(dials) X(dial_failures) X(connects) X(accepts) X(rejects) X(crossings) X(closes) \
	X(idle_closes_dialled) X(idle_closes_accepted) X(close_races) X(resets)
// clang-format on

#define COUNTER_MEMBER(name) _Atomic unsigned long long name; // NOLINT(bugprone-macro-parentheses)

/* `adverb status` reads them from another thread. */
struct ipoib_counters {
	EVERY_COUNTER(COUNTER_MEMBER)
};
