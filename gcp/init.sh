#!/usr/bin/env bash
# Dataproc init action: prepare a node, master or worker, to run hail_bayesrvat.
#
# It reads two keys of the cluster's metadata: BAYESRVAT_WHEEL, the gs:// path of the package's wheel, and PKGS, in
# which hailctl lists the releases that it installs for the driver.
#
# hailctl installs Python packages on the master only. This runs after it on every node, also on those that join later,
# and is safe to run twice. Our releases replace any that were given with hailctl's --packages. Their own dependencies
# are pinned only where hailctl names one, so a late worker may get a newer SymPy, for example.
#
# To use it with your own hailctl command, upload it and a wheel (pip wheel --no-deps .), and add:
#     --init gs://.../init.sh --metadata BAYESRVAT_WHEEL=gs://.../hail_bayesrvat-VERSION-py3-none-any.whl
set -Eeuo pipefail
umask 022 # Executors do not run as root.

metadata=${BAYESRVAT_METADATA_HELPER:-/usr/share/google/get_metadata_value}
torch_index=${CPU_TORCH_INDEX:-https://download.pytorch.org/whl/cpu}

fail() {
    echo "hail_bayesrvat init action FAILED: $1" >&2
    exit 1
}
trap 'fail "line $LINENO: $BASH_COMMAND"' ERR

# Hail's init action runs on this Python, and gives it to Spark.
python=$(command -v python3) || fail "there is no python3 on the PATH"

# What Hail leaves on the master already conflicts, which pip would print as an error.
install() {
    "$python" -m pip install --no-input --no-cache-dir --no-warn-conflicts --progress-bar off "$@"
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

wheel=$("$metadata" attributes/BAYESRVAT_WHEEL || true)
[[ $wheel == gs://*.whl ]] || fail "the metadata key BAYESRVAT_WHEEL must be the gs:// path of the package's wheel"
packages=$("$metadata" attributes/PKGS) || fail "there is no metadata key PKGS. Was the cluster started by hailctl?"
gcloud storage cp "$wheel" . || fail "could not copy $wheel. Can the cluster's service account read it?"
wheel=./${wheel##*/}

# Exactly the releases that the wheel names, so that a worker that joins hours later gets what the others got.
# Workers need neither Hail nor PySpark, and the master has both.
"$python" -m zipfile --extract "$wheel" unpacked
sed -nE '/^(hail|pyspark)>=/d; s/^([[:alnum:]][^ >]*)>=([^ ]+).*/\1==\2/p' \
    unpacked/hail_bayesrvat/requirements.txt >libraries.txt
torch=$(grep '^torch==' libraries.txt)

# Some of hailctl's releases are older than ours, which replace them. The rest of what Hail has on the master stays.
# certifi holds only certificates, so any release will do, and an index may lack hailctl's.
tr '|' '\n' <<<"$packages" | sed '/^certifi==/d' \
    | awk -F == 'NR == FNR { ours[tolower($1)]; next } /^[A-Za-z0-9._-]+==[A-Za-z0-9.]+$/ && !(tolower($1) in ours)' \
        libraries.txt - >constraints.txt

# PyPI's torch brings several GB of CUDA.
install --no-deps --index-url "$torch_index" "$torch" 2>/dev/null \
    || echo "No CPU build of $torch could be fetched from $torch_index. PyPI's larger build follows."
install --constraint constraints.txt --requirement libraries.txt \
    || fail "could not install the libraries into $python: pip gives the cause above"
install --no-deps --force-reinstall "$wheel"

"$python" -c 'import hail_bayesrvat.engine.worker, torch' || fail "the package was installed, but does not import"
echo "hail_bayesrvat is ready in $python, with $(xargs <libraries.txt)"
