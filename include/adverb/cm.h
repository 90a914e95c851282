/*
 * RC connections by 64-bit InfiniBand service ID and GID, on the software device (-ladverb-device).
 *
 * librdmacm forms service IDs only from IP ports, and puts an IP header in the private data.
 * Protocols such as IP over InfiniBand need neither. The caller owns the QPs.
 *
 *   active                                passive
 *                                         adv_service_listen
 *   adv_service_connect      ------->     ADV_SERVICE_REQUEST; QP to RTR, RTS
 *   ADV_SERVICE_REPLY        <-------     adv_service_accept
 *   QP to RTR, RTS
 *   adv_service_confirm      ------->     ADV_SERVICE_ESTABLISHED
 *
 * Any thread may call. Calls return 0, unless they say otherwise, or a negative errno, and
 * adv_device_last_error() says why. The structs never change.
 */
#ifndef ADVERB_CM_H
#define ADVERB_CM_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most private data that each message holds. The receiver gets it all, padded with zeroes. */
enum {
	ADV_SERVICE_REQUEST_DATA = 92,
	ADV_SERVICE_REPLY_DATA = 196,
	ADV_SERVICE_CONFIRM_DATA = 224,
	ADV_SERVICE_REJECT_DATA = 148,
};

/* Some of InfiniBand's reasons for a reject. */
enum { ADV_SERVICE_NO_LISTENER = 8, ADV_SERVICE_STALE = 10, ADV_SERVICE_REFUSED = 28 };

/* What one end says about its QP. Retry counts above 7 count as 7. */
struct adv_service_offer {
	uint32_t qpn;
	uint8_t responder_resources, initiator_depth;
	uint8_t retry_count;	 /* for both QPs; only the request's counts */
	uint8_t rnr_retry_count; /* for the peer's QP */
	bool srq;
	const void *data;
	size_t length;
};

enum adv_service_event_type {
	ADV_SERVICE_REQUEST = 1, /* `id` is new; accept or reject it, and in the end release it */
	ADV_SERVICE_REPLY,
	ADV_SERVICE_ESTABLISHED,
	ADV_SERVICE_REJECTED,	 /* `status` is the reason */
	ADV_SERVICE_UNREACHABLE, /* `status` is a negative errno */
	ADV_SERVICE_DISCONNECTED,
	ADV_SERVICE_DEVICE_REMOVED, /* the id can only be released */
};

struct adv_service_event {
	enum adv_service_event_type type;
	int status;
	uint32_t id;
	uint32_t peer_qpn; /* in a request or a reply */
	uint64_t cookie;   /* the id's; for a request, the listener's */
	union ibv_gid peer_gid;
	uint8_t responder_resources, initiator_depth; /* what the peer's offer allows our QP */
	uint8_t length;
	uint8_t data[ADV_SERVICE_CONFIRM_DATA];
};

/* Returns a channel: a descriptor that is readable while events wait. */
int adv_service_open(void);
/* Releases the channel's ids, and closes it. */
void adv_service_close(int channel);
/* Never waits: -EAGAIN if there is none. */
int adv_service_next_event(int channel, struct adv_service_event *event);

/*
 * `gid` and `source` are GIDs of the device. Each of them can have its own listener for a service
 * ID; a second gives -EADDRINUSE. No `cookie` may be 0.
 */
int adv_service_listen(int channel, uint64_t service_id, const union ibv_gid *gid, uint64_t cookie,
		       uint32_t *id);
int adv_service_connect(int channel, uint64_t service_id, const union ibv_gid *source,
			const union ibv_gid *destination, const struct adv_service_offer *offer,
			uint64_t cookie, uint32_t *id);
int adv_service_accept(int channel, uint32_t id, const struct adv_service_offer *offer,
		       uint64_t cookie);
int adv_service_confirm(int channel, uint32_t id, const void *data, size_t length);
/* Refuses a request or a reply. */
int adv_service_reject(int channel, uint32_t id, const void *data, size_t length);
/* Fills in what moves the id's QP to attr->qp_state (INIT, RTR or RTS), and returns the mask. */
int adv_service_qp_attributes(int channel, uint32_t id, struct ibv_qp_attr *attr);
/* Stops listening, rejects or disconnects, as needed. The id and its waiting events are gone. */
int adv_service_release(int channel, uint32_t id);

#ifdef __cplusplus
}
#endif
#endif /* ADVERB_CM_H */
