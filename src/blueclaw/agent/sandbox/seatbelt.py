"""The profile for macOS's sandbox. Of the rules that match, the last one wins."""

from blueclaw.agent.sandbox.policy import Policy
from blueclaw.agent.workspace import ENV_TEMPLATES

BASE = """(version 1) (deny default)
(allow process-exec process-fork sysctl-read file-read-metadata file-map-executable ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow file-read* (literal "/") (literal "/dev") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
; Terminals that the command itself opens, and not the user's.
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
; Java and V8 ask about the processor with calls that count as writes.
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
; Users and groups, logging, power, and the name of the user's temp folder, which Apple's git and python3 ask for.
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.logd") (global-name "com.apple.system.logger")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.PowerManagement.control") (global-name "com.apple.bsd.dirhelper"))"""
NETWORK = """(allow system-socket) (allow network* (local ip) (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.trustd.agent") (global-name "com.apple.SecurityServer") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))"""
# By name, so that it holds for a file that appears while the command runs.
ENV_FILES = r"""(deny file-read-data (require-all (subpath (param "WORKSPACE")) (vnode-type REGULAR-FILE)
  (regex #"/\.env(\.[^/]*)?$") (require-not (regex #"\.(TEMPLATES)$"))))""".replace(
    "TEMPLATES", "|".join(ending.lstrip(".") for ending in ENV_TEMPLATES)
)


def seatbelt_command(policy: Policy) -> list[str]:
    """Return the words that run a program under the policy."""
    access = (
        [(path, "allow file-read*") for path in (*policy.readable, *policy.viewable)]
        + [(path, "allow file-read* file-write*") for path in (*policy.writable, policy.temp)]
        + [(path, "deny file-write*") for path in policy.frozen]
        + [(path, "deny file-read-data file-write*") for path in policy.hidden]
    )
    ordered = sorted(((path.resolve(), rule) for path, rule in access), key=lambda pair: len(pair[0].parts))
    # Paths go in as parameters, so none can be read as a rule.
    parameters = ["-D", f"WORKSPACE={policy.workspace}"]

    def about(rule: str, extent: str, path: object) -> str:
        parameters.extend(("-D", f"P{len(parameters)}={path}"))
        return f'({rule} ({extent} (param "P{len(parameters) - 2}")))'

    profile = [BASE, *(about(rule, "subpath", path) for path, rule in ordered)]
    profile += [about("deny file-write-unlink", "literal", path) for path in policy.pinned()]
    if policy.shown_env_files is not None:
        profile += [ENV_FILES, *(about("allow file-read-data", "literal", path) for path in policy.shown_env_files)]
    if policy.network:
        profile.append(NETWORK)
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(profile), *parameters]
