#include "link/shm/mail.h"

#include "link/common/capture.h"

#include <string.h>

struct datagram {
	uint32_t qpn, source_qpn;
	struct request request;
	uint8_t data[GRH_SIZE + DATAGRAM_MAX];
};

static void deliver_late(struct delay_line *line, const void *held)
{
	const struct datagram *datagram = held;

	responder_take_datagram(container_of(line, struct shm_link, late_mail)->host.shard,
				datagram->qpn, datagram->source_qpn, &datagram->request,
				datagram->data);
}

void mail_init(struct shm_link *link)
{
	link->late_mail =
		(struct delay_line){ .reactor = link->host.reactor, .deliver = deliver_late };
}

COLD static void hold(struct shm_link *link, uint32_t qpn, uint32_t source_qpn,
		      const struct request *request, const uint8_t *data)
{
	const uint64_t packed = request->address;
	const struct fate fate = {
		.suffers = { [MISHAP_DUPLICATE] = packed & DATAGRAM_DUPLICATED,
			     [MISHAP_REORDER] = packed & DATAGRAM_OVERTAKEN },
		.delay = (int64_t)min_u64(packed >> DATAGRAM_DELAY_SHIFT, FAULT_DELAY_MAX),
	};
	struct datagram datagram = { qpn, source_qpn, .request = *request };

	memcpy(datagram.data, data, request->length);
	delay_line_pass(&link->late_mail, &fate, &datagram,
			offsetof(struct datagram, data) + request->length);
}

COLD static void capture(uint32_t qpn, uint32_t source_qpn, struct request request,
			 const uint8_t *data)
{
	const struct capture_way way = { grh_read(data), IBV_QPT_UD, source_qpn, qpn,
					 .mtu = DATAGRAM_MAX };

	request.length = request.total -= GRH_SIZE;
	if (!capture_has_qp(source_qpn))
		capture_request(&way, &request, data + GRH_SIZE);
}

void mail_take(struct shm_link *link, uint32_t qpn, uint32_t source_qpn,
	       const struct request *request, const uint8_t *data)
{
	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture(qpn, source_qpn, *request, data);
	if (unlikely(request->address || link->late_mail.laggard))
		hold(link, qpn, source_qpn, request, data);
	else
		responder_take_datagram(link->host.shard, qpn, source_qpn, request, data);
}
