"""Whether the cluster takes a workload's migrated forms: asked before it stops, and again after."""

from collections.abc import Iterator
from pathlib import Path

from gpulab.documents import Obj
from gpulab.fractions import manifests
from gpulab.fractions.migrate import Form
from gpulab.fractions.workloads import fraction_templates
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import POD, Kind, Ref, annotations_of, labels, new


def forms_for(*, enforces_limits: bool) -> tuple[Form, ...]:
    """An older platform does not know KAI's form, and would run it with no GPU at all."""
    return ("guide", "kai") if enforces_limits else ("guide",)


def unfit(kube: Kube, folder: Path, live: Obj, *, enforces_limits: bool) -> list[str]:
    """Why a workload that is still in the cluster could come back in no form, if that is so."""
    problems = []
    for form in forms_for(enforces_limits=enforces_limits):
        manifest = manifests.form_of(folder, live, form)
        # Today's webhook is not the one that will judge it, so go by what is known of that one.
        by_new_validator = enforces_limits and form == "guide"
        reasons = manifests.unmigrated(manifest, None if by_new_validator else form)
        if not reasons and (refused := refusal(kube, manifest, beside_original=True)):
            reasons = [f"the cluster would refuse it: {refused}"]
        if not reasons:
            return []
        problems += [f"{folder / manifests.form_file(form)}: {reason}" for reason in reasons]
    return problems


def refusal(kube: Kube, manifest: Obj, *, beside_original: bool = False) -> str | None:
    """Why a server-side dry run of a workload, or of pods like its pods, fails."""
    for obj in (*_trial_pods(manifest), manifest):
        try:
            kube.create(obj, dry_run=True)
        except ApiError as error:
            if error.code >= 500:  # a webhook that is down has not judged the form
                raise
            # The name and the quota are checked last, and the original still holds both.
            only_taken = error.code == 409 or "exceeded quota" in str(error)
            if not (beside_original and only_taken):
                return str(error)
    return None


def _trial_pods(manifest: Obj) -> Iterator[Obj]:
    """Pods with the same fractions. The platform's webhook sees pods, and not their owners."""
    ref = Ref(POD, "gpulab-dry-run", manifest["metadata"]["namespace"])
    for template in fraction_templates(manifest) if Kind.of(manifest) != POD else ():
        spec = template["spec"]
        kept = ("schedulerName", "runtimeClassName", "priorityClassName", "securityContext")
        trial: Obj = {key: spec[key] for key in kept if key in spec}
        for group in ("containers", "initContainers"):
            trial[group] = list(map(_trial_container, spec.get(group, [])))
        # Where an operator names the container, the pod that it will make is not known.
        if all("name" in container for container in trial["containers"]):
            pod = new(ref, labels(template), spec=trial)
            pod["metadata"]["annotations"] = annotations_of(template)
            yield pod


def _trial_container(container: Obj) -> Obj:
    kept = ("name", "image", "resources", "securityContext", "restartPolicy")
    return {"image": "unknown"} | {key: container[key] for key in kept if key in container}
