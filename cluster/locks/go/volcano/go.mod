module gpulab.dev/volcano

go 1.26.3

require volcano.sh/volcano v1.15.1

replace cloud.google.com/go => cloud.google.com/go v0.100.2

replace go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc => go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc v1.42.0

replace google.golang.org/grpc => google.golang.org/grpc v1.79.3

replace k8s.io/api => k8s.io/api v0.35.3

replace k8s.io/apiextensions-apiserver => k8s.io/apiextensions-apiserver v0.35.3

replace k8s.io/apimachinery => k8s.io/apimachinery v0.35.3

replace k8s.io/apiserver => k8s.io/apiserver v0.35.3

replace k8s.io/cli-runtime => k8s.io/cli-runtime v0.35.3

replace k8s.io/client-go => k8s.io/client-go v0.35.3

replace k8s.io/cloud-provider => k8s.io/cloud-provider v0.35.3

replace k8s.io/cluster-bootstrap => k8s.io/cluster-bootstrap v0.35.3

replace k8s.io/code-generator => k8s.io/code-generator v0.35.3

replace k8s.io/component-base => k8s.io/component-base v0.35.3

replace k8s.io/component-helpers => k8s.io/component-helpers v0.35.3

replace k8s.io/controller-manager => k8s.io/controller-manager v0.35.3

replace k8s.io/cri-api => k8s.io/cri-api v0.35.3

replace k8s.io/cri-client => k8s.io/cri-client v0.35.3

replace k8s.io/csi-translation-lib => k8s.io/csi-translation-lib v0.35.3

replace k8s.io/dynamic-resource-allocation => k8s.io/dynamic-resource-allocation v0.35.3

replace k8s.io/endpointslice => k8s.io/endpointslice v0.35.3

replace k8s.io/externaljwt => k8s.io/externaljwt v0.35.3

replace k8s.io/kube-aggregator => k8s.io/kube-aggregator v0.35.3

replace k8s.io/kube-controller-manager => k8s.io/kube-controller-manager v0.35.3

replace k8s.io/kube-proxy => k8s.io/kube-proxy v0.35.3

replace k8s.io/kube-scheduler => k8s.io/kube-scheduler v0.35.3

replace k8s.io/kubectl => k8s.io/kubectl v0.35.3

replace k8s.io/kubelet => k8s.io/kubelet v0.35.3

replace k8s.io/legacy-cloud-providers => k8s.io/legacy-cloud-providers v0.35.3

replace k8s.io/metrics => k8s.io/metrics v0.35.3

replace k8s.io/mount-utils => k8s.io/mount-utils v0.35.3

replace k8s.io/node-api => k8s.io/node-api v0.35.3

replace k8s.io/pod-security-admission => k8s.io/pod-security-admission v0.35.3

replace k8s.io/sample-apiserver => k8s.io/sample-apiserver v0.35.3

replace k8s.io/sample-cli-plugin => k8s.io/sample-cli-plugin v0.35.3

replace k8s.io/sample-controller => k8s.io/sample-controller v0.35.3

replace volcano.sh/apis => volcano.sh/apis v1.15.2
