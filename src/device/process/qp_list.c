#include "device/process/qp_list.h"

#include "device/inspect.h"
#include "device/process/contexts.h"
#include "device/receive/xrc.h"
#include "diagnose/control.h"

#include <stdlib.h>

struct question {
	long device;
	const char *fabric;
	FILE *answer;
};

static bool write_qps(struct context *context, void *argument)
{
	const struct question *question = argument;

	if (context->device->index != question->device ||
	    strcmp(link_fabric(context_link(context)), question->fabric) != 0)
		return false;
	list_for_each(struct qp, qp, &context->sets[OBJECT_QP].objects, object.node) {
		if (qp->target)
			xrc_load(qp);

		const struct adv_device_qp record = { .pd = qp->sq.pd,
						      .number = qp->sq.qpn,
						      .peer_number = qp->attr.dest_qp_num,
						      .rq_psn = qp->attr.rq_psn,
						      .sq_psn = qp->attr.sq_psn,
						      .type = (uint16_t)qp->ibv.qp_type,
						      .state = (uint16_t)qp->state };

		fwrite(&record, sizeof(record), 1, question->answer);
	}
	return true;
}

void qp_list_answer(char *arguments, FILE *answer)
{
	const long device = strtol(strsep(&arguments, " "), NULL, 10);

	if (arguments)
		contexts_visit(write_qps, &(struct question){ device, arguments, answer });
}

/* A process of an older release answers with a sentence, whose first bytes are no pid of 0. */
static size_t count_records(const struct process *process)
{
	const size_t count =
		process->has_answered ? process->length / sizeof(struct adv_device_qp) : 0;

	return count > 0 && process->answer[0] == 0 ? count : 0;
}

EXPORT int adv_device_inspect_qps(int index, struct adv_device_qp **qps, size_t *count)
{
	char request[FABRIC_NAME_MAX + 32];
	struct link_settings settings;
	struct processes asked;
	size_t total = 0;

	if (link_settings_read(&settings))
		return errno;
	snprintf(request, sizeof(request), "qps %d %s", index, settings.fabric);
	if (control_ask(request, 0, &asked))
		return errno;
	for (size_t i = 0; i < asked.count; i++)
		total += count_records(&asked.each[i]);
	*qps = calloc(total + 1, sizeof(**qps));
	*count = 0;
	for (size_t i = 0; *qps && i < asked.count; i++) {
		const struct process *process = &asked.each[i];

		for (size_t n = 0; n < count_records(process); n++) {
			struct adv_device_qp *qp = &(*qps)[(*count)++];

			memcpy(qp, process->answer + n * sizeof(*qp), sizeof(*qp));
			qp->pid = (uint32_t)process->pid; /* as our namespace numbers it */
		}
	}
	processes_free(&asked);
	return *qps ? 0 : verbs_status(fail(ENOMEM, "no memory for a list of %zu QPs", total));
}
