# shellcheck shell=bash disable=SC2034,SC2154
# Describes the guests, and prepares their kernels and snapshots in the cache. Needs setup/common.sh.

# select_guest NAME: sets arch, kernel (its folder) and qemu (the command, less what differs from run to run).
select_guest() {
  local suite=bookworm package options="panic=-1 oops=panic quiet mitigations=off cryptomgr.notests"
  # QEMU translates code anew for each address that it runs at, so random addresses make every command slow.
  options+=" norandmaps init_on_alloc=0"
  arch=$machine_arch qemu=(-smp 2 -m 2G)
  case $1 in
    5.10) suite=bullseye package=linux-image-$arch ;;
    6.1) package=linux-image-$arch ;;
    6.1.0-50) package=linux-image-6.1.0-50-$arch ;;
    6.12) suite=trixie package=linux-image-$arch options+=" cgroups=hybrid" ;;
    6.12-rt) suite=trixie package=linux-image-rt-$arch ;;
    newest) suite=stable-backports package=linux-image-$arch ;;
    # With sleep=off, timeouts would expire whenever the guest waits for a shared file.
    arm64) arch=arm64 package=linux-image-arm64 qemu=(-smp 1 -m 1G -icount shift=0) ;;
    *) die "no guest is named '$1': there are ${GUESTS[*]}" ;;
  esac
  case $arch in
    amd64) qemu=(qemu-system-x86_64 -M q35 "${qemu[@]}") options+=" console=ttyS0 no_timer_check tsc=reliable" ;;
    arm64) qemu=(qemu-system-aarch64 -M virt -cpu cortex-a72 "${qemu[@]}") options+=" console=ttyAMA0" ;;
    *) die "guests need an amd64 or arm64 machine" ;;
  esac
  command -v "${qemu[0]}" >/dev/null || die "${qemu[0]} is missing: run tests/setup/install guests"

  kernel=$(cached "$suite-$package" fetch_kernel "$suite" "$package")
  # With a thread for each CPU, QEMU 7.2 can run stale code after the kernel patches itself, as it does to attach
  # a probe. The guest then crashes or hangs.
  qemu+=(-accel "tcg,thread=single" -nodefaults -no-user-config -display none -no-reboot
    -kernel "$kernel/vmlinux" -append "$options")
}

# kernel_packages SUITE PACKAGE: prints the packages that hold the kernel and the modules of an image or a meta
# package. Newer ones come in several parts.
kernel_packages() {
  local part
  echo "$2"
  for part in $(private_apt "$1" "$arch" apt-cache depends "$2" |
    awk '/Depends: linux-(image|base|binary|modules)-[0-9]/ { print $2 }'); do
    kernel_packages "$1" "$part"
  done
}

# fetch_kernel SUITE PACKAGE: leaves vmlinux, lib/modules and a busybox of the same architecture.
fetch_kernel() {
  local parts deb
  update_lists "$1" "$arch"
  mapfile -t parts < <(kernel_packages "$@" | sort -u)
  if ! private_apt "$1" "$arch" apt-get -q download "${parts[@]}" >/dev/null; then
    say "cannot fetch $2 of Debian's $1"
    exit "$GUEST_IS_GONE"
  fi
  update_lists own "$arch"
  logged private_apt own "$arch" apt-get download busybox-static
  mkdir -p usr/{bin,lib}
  ln -s usr/bin usr/lib .
  for deb in *.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink \
      --exclude='*/kernel/'{sound,drivers/{gpu,media,scsi,usb,iio,infiniband,staging,net/{ethernet,wireless}}}
    rm "$deb"
  done
  depmod -b . "$(ls lib/modules)" 2>/dev/null
  cp "$(find . -type f -name 'vmlinuz*')" image
  if [ "$arch" = amd64 ]; then decompress_bzimage image >vmlinux; else mv image vmlinux; fi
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
