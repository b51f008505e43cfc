# One base model on H100s. PostgreSQL, Valkey, the bucket and the two Secrets come from outside:
# see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sysvec

resources: [setup.yaml, web.yaml, scheduler.yaml, training.yaml, inference.yaml]

images:
  - {name: sysvec-web, newTag: 0.1.0}
  - {name: sysvec-worker, newTag: 0.1.0}
  - {name: sysvec-vllm, newTag: 0.1.0}

configMapGenerator:
  - name: settings
    literals:
      - MODEL=meta-llama/Meta-Llama-3-8B-Instruct
      # Put the model's commit here, or a new pod may load other weights than the catalogue names.
      - MODEL_REVISION=main
      - SYSVEC_PUBLIC_URL=https://sysvec.example.com
      - SYSVEC_STORE_URL=s3://sysvec/

patches:
  - path: patches/pod.yaml
    target: {kind: Deployment|Job}
  - path: patches/h100.yaml
    target: {kind: Deployment, name: training|inference}
