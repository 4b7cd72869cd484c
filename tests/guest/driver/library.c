// SPDX-License-Identifier: GPL-3.0-or-later
/* A stand-in for libcuda and libnvidia-ml. Like CUDA, it cannot start without the control and UVM nodes. */
#include <fcntl.h>

#define CUDA_ERROR_UNKNOWN 999

int cuDriverGetVersion(int *version)
{
	*version = 13000;
	return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
	*value = 12;
	return 0;
}

int cuInit(unsigned flags)
{
	return open("/dev/nvidiactl", O_RDWR) < 0 || open("/dev/nvidia-uvm", O_RDWR) < 0 ? CUDA_ERROR_UNKNOWN : 0;
}
