# deploy/aws.py adds a parameter for each secret, and fills in what is empty here.
AWSTemplateFormatVersion: "2010-09-09"
Description: One remit agent on Fargate, with its ledger on EFS.

Parameters:
  Name: { Type: String }
  Image: { Type: String }
  Bundle: { Type: String }
  Vpc: { Type: "AWS::EC2::VPC::Id" }
  Subnet: { Type: "AWS::EC2::Subnet::Id" }
  Callers: { Type: String }
  PublicIp: { Type: String, AllowedValues: [ENABLED, DISABLED] }

Resources:
  State:
    Type: AWS::EFS::FileSystem
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Encrypted: true
      ThroughputMode: elastic
      BackupPolicy: { Status: ENABLED }
      FileSystemTags: [{ Key: Name, Value: { Ref: Name } }]
  Folder:
    Type: AWS::EFS::AccessPoint
    Properties:
      FileSystemId: { Ref: State }
      PosixUser: { Uid: "1000", Gid: "1000" }
      RootDirectory:
        Path: /remit
        CreationInfo: { OwnerUid: "1000", OwnerGid: "1000", Permissions: "700" }
  Mount:
    Type: AWS::EFS::MountTarget
    Properties:
      FileSystemId: { Ref: State }
      SubnetId: { Ref: Subnet }
      SecurityGroups: [{ Ref: StateDoor }]
  StateDoor:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Only the agent reaches its state.
      VpcId: { Ref: Vpc }
      SecurityGroupIngress:
        - { IpProtocol: tcp, FromPort: 2049, ToPort: 2049, SourceSecurityGroupId: { Ref: Door } }
  Door:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Who may call the agent.
      VpcId: { Ref: Vpc }
      SecurityGroupIngress:
        - { IpProtocol: tcp, FromPort: 8080, ToPort: 8080, CidrIp: { Ref: Callers } }

  # ECS uses this to start the task. The task itself has no role, so the agent has no AWS credentials.
  Starter:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: ecs-tasks.amazonaws.com } }
      ManagedPolicyArns:
        - Fn::Sub: arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonECSTaskExecutionRolePolicy
      Policies:
        - PolicyName: secrets
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - { Effect: Allow, Action: ["secretsmanager:GetSecretValue", "ssm:GetParameters"], Resource: [] }

  Task:
    Type: AWS::ECS::TaskDefinition
    Properties:
      Family: { Ref: Name }
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      Cpu: "512"
      Memory: "2048"
      ExecutionRoleArn: { "Fn::GetAtt": [Starter, Arn] }
      Volumes:
        - Name: state
          EFSVolumeConfiguration:
            FilesystemId: { Ref: State }
            TransitEncryption: ENABLED
            AuthorizationConfig: { AccessPointId: { Ref: Folder } }
      ContainerDefinitions:
        - Name: agent
          Image: { Ref: Image }
          User: "1000"
          StopTimeout: 30
          Environment: [{ Name: REMIT_BUNDLE, Value: { Ref: Bundle } }]
          Secrets: []
          PortMappings: [{ ContainerPort: 8080 }]
          MountPoints: [{ SourceVolume: state, ContainerPath: /state }]
          LinuxParameters: { InitProcessEnabled: true, Capabilities: { Drop: [ALL] } }
          HealthCheck: { Command: [], Timeout: 10, StartPeriod: 180 }
          LogConfiguration:
            LogDriver: awslogs
            Options:
              awslogs-group: { "Fn::Sub": "/remit/${Name}" }
              awslogs-region: { Ref: "AWS::Region" }
              awslogs-stream-prefix: agent

  Domain:
    Type: AWS::ServiceDiscovery::PrivateDnsNamespace
    Properties:
      Name: { "Fn::Sub": "${Name}.internal" }
      Vpc: { Ref: Vpc }
  Address:
    Type: AWS::ServiceDiscovery::Service
    Properties:
      Name: agent
      NamespaceId: { Ref: Domain }
      DnsConfig: { DnsRecords: [{ Type: A, TTL: 10 }] }
  Cluster:
    Type: AWS::ECS::Cluster
  Service:
    Type: AWS::ECS::Service
    DependsOn: Mount
    Properties:
      Cluster: { Ref: Cluster }
      TaskDefinition: { Ref: Task }
      LaunchType: FARGATE
      DesiredCount: 1
      # The old task stops before the new one starts, since they cannot share the ledger.
      AvailabilityZoneRebalancing: DISABLED
      DeploymentConfiguration:
        MinimumHealthyPercent: 0
        MaximumPercent: 100
        DeploymentCircuitBreaker: { Enable: true, Rollback: true }
      ServiceRegistries: [{ RegistryArn: { "Fn::GetAtt": [Address, Arn] } }]
      NetworkConfiguration:
        AwsvpcConfiguration:
          AssignPublicIp: { Ref: PublicIp }
          Subnets: [{ Ref: Subnet }]
          SecurityGroups: [{ Ref: Door }]

Outputs:
  State: { Value: { Ref: State }, Description: The file system that has the ledger }
