# shellcheck shell=bash disable=SC2034,SC2154
# Describes the guests, and prepares their kernels and snapshots in the cache. Needs setup/common.sh.

# select_guest NAME: sets arch, kernel (its folder) and qemu (the command, less what differs from run to run).
select_guest() {
  local series=$1 options="panic=-1 oops=panic quiet mitigations=off cryptomgr.notests" package
  arch=$machine_arch
  case $1 in
    6.1 | 6.1.0-50 | 6.12-rt) qemu=(-smp 2 -m 2G) ;;
    6.12) qemu=(-smp 2 -m 2G) options+=" cgroups=hybrid" ;;
    # With sleep=off, timeouts would expire whenever the guest waits for a shared file.
    arm64) qemu=(-smp 1 -m 1G -icount shift=0) arch=arm64 series=6.1 ;;
    *) die "no guest is named '$1': there are 6.1, 6.12, arm64, 6.1.0-50 and 6.12-rt" ;;
  esac
  case $arch in
    amd64) qemu=(qemu-system-x86_64 -M q35 "${qemu[@]}") options+=" console=ttyS0 no_timer_check tsc=reliable" ;;
    arm64) qemu=(qemu-system-aarch64 -M virt -cpu cortex-a72 "${qemu[@]}") options+=" console=ttyAMA0" ;;
    *) die "guests need an amd64 or arm64 machine" ;;
  esac
  command -v "${qemu[0]}" >/dev/null || die "${qemu[0]} is missing: run tests/setup/install guests"

  package=linux-image-$series-$arch
  [ "$series" != 6.1 ] || package=linux-image-$arch
  [ "$series" != 6.1.0-50 ] || [ -e "$cache/kernel-$series-$arch/.done" ] || require_served "$package"
  kernel=$(cached "kernel-$series-$arch" fetch_kernel "$package")
  # With a thread for each CPU, QEMU 7.2 can run stale code after the kernel patches itself, as it does to attach
  # a probe. The guest then crashes or hangs.
  qemu+=(-accel "tcg,thread=single" -nodefaults -no-user-config -display none -no-reboot
    -kernel "$kernel/vmlinux" -append "$options")
}

# require_served PACKAGE: Debian drops old kernels. Lists that lack the newest too are a fault, found later.
require_served() {
  update_lists "$arch"
  if is_listed "linux-image-$arch" && ! is_listed "$1"; then
    say "Debian no longer serves $1"
    exit "$GUEST_IS_GONE"
  fi
}

is_listed() { [ -n "$(private_apt "$arch" apt-cache madison "$1" 2>/dev/null)" ]; }

# fetch_kernel PACKAGE: takes an image or a meta package, and leaves vmlinux, lib/modules and a busybox of the same architecture.
fetch_kernel() {
  local image deb
  update_lists "$arch"
  is_listed "$1" || die "apt knows no $1: are Debian 12's main and security sources set up?"
  image=$(private_apt "$arch" apt-cache depends "$1" | awk '/Depends: linux-image/ { print $2; exit }')
  logged private_apt "$arch" apt-get download "${image:-$1}" busybox-static
  for deb in *.deb; do
    dpkg-deb --fsys-tarfile "$deb" |
      tar -x --exclude='*/kernel/'{sound,drivers/{gpu,media,scsi,usb,iio,infiniband,staging,net/{ethernet,wireless}}}
    rm "$deb"
  done
  depmod -b . "$(ls lib/modules)"
  cp boot/vmlinuz-* vmlinux
  [ "$arch" != amd64 ] || decompress_bzimage boot/vmlinuz-* >vmlinux
}

# Emulating the kernel's own decompression takes seconds. The offsets are those of the x86 boot protocol.
decompress_bzimage() {
  local sectors offset length
  read -r sectors < <(od -An -tu1 -j $((0x1f1)) -N1 "$1")
  read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$1")
  dd if="$1" iflag=skip_bytes,count_bytes skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4)) bs=1M \
    status=none | zstd -dc
}

make_initramfs() {
  local module number
  mkdir -p root/guest/{bin,modules,path}
  cp "$kernel/bin/busybox" "$repo/tests/guests/init" root/guest
  ln -s guest/init root/init
  printf '#!/bin/sh\nexec /sbin/modprobe -d /guest/kernel "$@"\n' >root/guest/path/modprobe
  chmod +x root/guest/path/modprobe
  modprobe -d "$kernel" -S "$(ls "$kernel/lib/modules")" -C /dev/null --show-depends -a \
    virtio_pci 9pnet_virtio 9p qemu_fw_cfg | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    nl -n rz | while read -r number module; do xz -dcf "$module" >"root/guest/modules/$number.ko"; done
  (cd root && find . | cpio --quiet -o -H newc -R 0:0) >initramfs
  rm -r root
}

# shares JOB_FOLDER WRITABLE_FOLDER: adds the shared folders to qemu.
shares() {
  qemu+=(-virtfs "local,mount_tag=host,path=/,security_model=none,readonly=on,multidevs=remap"
    -virtfs "local,mount_tag=job,path=${1//,/,,},security_model=none"
    -virtfs "local,mount_tag=writable,path=${2//,/,,},security_model=none,multidevs=remap")
}

# Talks to QEMU's monitor.
save_when_ready() {
  until grep -qs "guest is ready" console; do
    [ ! -e ended ] || return 0
    sleep 0.1
  done
  printf '%s\n' "migrate_set_parameter max-bandwidth 10G" 'migrate "exec:cat >state"' "info migrate" quit
  until [ -e ended ]; do sleep 0.1; done
}

take_snapshot() {
  make_initramfs
  shares . .
  save_when_ready | {
    timeout --foreground 900 "${qemu[@]}" -initrd initramfs -fw_cfg name=opt/bpfscript,string=off \
      -serial file:console -monitor stdio >monitor || true
    touch ended
  }
  grep -q "status: completed" monitor || die "the guest did not boot: $(tail -n 30 console)"
}

# snapshot: prints the folder of the selected guest's booted state. That holds for one QEMU and one set-up.
snapshot() {
  local key
  key=$({
    "${qemu[0]}" --version
    echo "${qemu[@]}"
    stat -c %Y "$kernel/.done"
    declare -f make_initramfs shares
    cat "$repo/tests/guests/init"
  } | digest)
  cached "snapshot-$key" take_snapshot
}
