# An MPI job on two pods, with no sshd. Build the image from the Containerfile beside this file, and make the key:
#
#   kubectl create secret generic hello-key --from-literal=key="$(head -c 32 /dev/urandom | base64)"
#   kubectl apply -f jobset.yaml
#   kubectl logs --follow --selector batch.kubernetes.io/job-completion-index=0
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: hello
spec:
  replicatedJobs:
    - name: workers
      template:
        spec:
          # Both must be the number after --nodes.
          parallelism: 2
          completions: 2
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: worker
                  image: hello:latest
                  # The time limit covers a pod that waits for a node, or for its image.
                  command: ["rankrun", "--starter", "join", "--nodes", "2", "--start-timeout", "600", "--ppn", "2", "hello"]
                  env:
                    - name: RANKRUN_KEY_FILE
                      value: /run/secrets/rankrun/key
                  volumeMounts:
                    - name: key
                      mountPath: /run/secrets/rankrun
                      readOnly: true
                    - name: shared-memory
                      mountPath: /dev/shm
              volumes:
                - name: key
                  secret:
                    secretName: hello-key
                # A container's own /dev/shm has 64 MB, which a few MPI ranks fill.
                - name: shared-memory
                  emptyDir:
                    medium: Memory
