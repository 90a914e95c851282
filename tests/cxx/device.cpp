// Prints the name of the software device.
#include <adverb/cm.h>
#include <adverb/device.h>
#include <cstdio>

int main()
{
	const adv_verbs *verbs = adv_device_verbs();
	ibv_device **devices = verbs->get_device_list(nullptr);
	adv_service_event event;

	if (!devices || !devices[0] || adv_service_next_event(-1, &event) >= 0)
		return 1;
	std::puts(ibv_get_device_name(devices[0]));
	verbs->free_device_list(devices);
}
