// SPDX-License-Identifier: GPL-2.0-or-later
/* A stand-in for NVIDIA's kernel driver. It claims QEMU's display devices, gives each the lowest free
 * minor of major 195 and describes them under /proc/driver/nvidia. It computes nothing. */
#include <linux/fs.h>
#include <linux/idr.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#define GPU_MAJOR 195

static DEFINE_IDA(minors);
static struct proc_dir_entry *proc_root, *proc_gpus;
static int uvm_major;

static int minor_of(struct pci_dev *gpu)
{
	return (long)pci_get_drvdata(gpu);
}

static int show_gpu(struct seq_file *out, void *unused)
{
	struct pci_dev *gpu = out->private;

	seq_printf(out, "Model: \t\t Stand-in GPU\nGPU UUID: \t GPU-00000000-0000-0000-0000-%012x\n", gpu->bus->number);
	seq_printf(out, "Bus Location: \t %s\nDevice Minor: \t %d\nGPU Excluded:\t No\n", pci_name(gpu), minor_of(gpu));
	return 0;
}

static int show_version(struct seq_file *out, void *unused)
{
	seq_puts(out, "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  " VERSION "  Stand-in\n");
	return 0;
}

static int probe(struct pci_dev *gpu, const struct pci_device_id *id)
{
	long minor = ida_alloc(&minors, GFP_KERNEL);

	if (minor < 0)
		return minor;
	pci_set_drvdata(gpu, (void *)minor);
	proc_create_single_data("information", 0444, proc_mkdir(pci_name(gpu), proc_gpus), show_gpu, gpu);
	pr_info("stand-in nvidia claimed %s\n", pci_name(gpu));
	return 0;
}

static void release(struct pci_dev *gpu)
{
	remove_proc_subtree(pci_name(gpu), proc_gpus);
	ida_free(&minors, minor_of(gpu));
}

static const struct pci_device_id ids[] = { { PCI_DEVICE(0x1234, 0x1111) }, {} };
static struct pci_driver driver = { .name = "nvidia", .id_table = ids, .probe = probe, .remove = release };
static const struct file_operations operations = { .owner = THIS_MODULE };

static int __init load(void)
{
	proc_root = proc_mkdir("driver/nvidia", NULL);
	proc_gpus = proc_mkdir("gpus", proc_root);
	proc_create_single("version", 0444, proc_root, show_version);
	register_chrdev(GPU_MAJOR, "nvidia", &operations);
	uvm_major = register_chrdev(0, "nvidia-uvm", &operations);
	return pci_register_driver(&driver);
}

static void __exit unload(void)
{
	pci_unregister_driver(&driver);
	unregister_chrdev(uvm_major, "nvidia-uvm");
	unregister_chrdev(GPU_MAJOR, "nvidia");
	proc_remove(proc_root);
}

module_init(load);
module_exit(unload);
MODULE_DEVICE_TABLE(pci, ids);
MODULE_DESCRIPTION("Stand-in for NVIDIA's driver");
MODULE_VERSION(VERSION);
MODULE_LICENSE("GPL");
