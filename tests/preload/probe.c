/* Prints the devices that verbs and then sysfs show. Fails unless each argument is a file. */
#include <dirent.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (access(argv[i], F_OK) < 0)
			return 1;
	}

	struct ibv_device **devices = ibv_get_device_list(NULL);
	DIR *folder = opendir("/sys/class/infiniband");

	if (!devices || !folder)
		return 1;
	for (struct ibv_device **device = devices; *device; device++)
		puts(ibv_get_device_name(*device));
	for (const struct dirent *item; (item = readdir(folder));)
		puts(item->d_name);
	ibv_free_device_list(devices);
	return closedir(folder);
}
